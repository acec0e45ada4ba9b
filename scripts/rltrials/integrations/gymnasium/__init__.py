"""Any Gymnasium environment, by its id or by the import path of its class."""
