"""Data sets as they are downloaded, and the clips that training draws from them."""
