"""What a result belongs to: its identity, and the stored name that an identity stands for."""
