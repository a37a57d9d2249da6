"""Training: arguments, losses, the trainer, seeding, the frozen-layer cache and enhancement."""
