"""What objects look like: colour descriptors or RoI features, behind one interface."""
