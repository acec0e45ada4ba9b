"""Group relative policy optimisation of a chat model's LoRA adapter."""
