"""Skills and custom commands: instructions that stay on disk until the user or the model calls for them."""
