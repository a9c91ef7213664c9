"""Stateless PyTorch modules. `AssociationModel` joins them."""
