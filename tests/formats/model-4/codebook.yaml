# This model's topics. Edit them, and give the file back with --codebook. Checksum: 3388677764
topics:
- name: food
  definition: The food.
- name: service
  definition: The service.
- name: room
  definition: The room.
