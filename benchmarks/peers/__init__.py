"""Other libraries' recommenders on nextedge's protocol. They need their own environment: see requirements.txt."""
