"""Finding concepts, gathering their evidence, naming them and editing them."""
