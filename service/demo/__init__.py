"""A made-up shop, for trying the service without any data of one's own."""
