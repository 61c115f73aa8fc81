"""The temporal graph of users and items, with the visitors that were merged into users."""
