"""Tables and images, from files as people save them."""
