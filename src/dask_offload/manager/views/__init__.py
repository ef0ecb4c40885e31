"""Records as the REST API shows them."""
