"""The layers of the models, defined in plain autograd."""
