"""Which detection continues which track."""
