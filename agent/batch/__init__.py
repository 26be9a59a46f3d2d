"""`reins batch`: many prompts through the Message Batches API, at half price."""
