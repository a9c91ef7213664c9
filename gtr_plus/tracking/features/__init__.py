"""The model's inputs. `modeling/schema.py` declares them, and these modules fill them in."""
