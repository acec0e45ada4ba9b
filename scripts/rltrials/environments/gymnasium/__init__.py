"""Any environment that Gymnasium can make from an id."""
