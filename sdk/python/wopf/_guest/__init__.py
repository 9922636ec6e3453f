"""What runs only inside a module, where componentize-py provides `wit_world`."""
