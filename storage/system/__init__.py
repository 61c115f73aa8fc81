"""What is asked of the operating system: atomic files, the kind of file system, and memory."""
