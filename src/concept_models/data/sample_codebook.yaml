# Model-written, for the bundled reviews. It names no real business.
topics:
- name: food
  definition: How a dish tastes, smells or is cooked, and whether it is fresh, hot or cold.
  examples: [lovely pasta, the soup was cold, bland and dry chicken, stale bread, a delicious dessert, the fish was perfectly cooked, soggy chips, wonderful curry]
- name: drinks
  definition: Wine, beer, cocktails, coffee and tea.
  examples: [an excellent wine list, flat beer, the coffee was bitter, great cocktails]
- name: portions
  definition: How much food there is on the plate.
  examples: [generous portions, a tiny serving, we left hungry, too much to finish]
- name: price
  definition: What the meal costs, the bill, and value for money.
  examples: [far too expensive, great value, they overcharged us, fair prices]
- name: staff
  definition: The manner and the care of waiters, hosts and managers.
  examples: [our waiter was rude, friendly staff, nobody apologised, attentive service, the manager ignored us]
- name: waiting time
  definition: How long it takes to be seated, served or given the bill.
  examples: [we waited an hour, the food came quickly, a long queue, slow service]
- name: bookings
  definition: Reserving a table, and whether the reservation is kept.
  examples: [they lost our reservation, easy to book online, our table was given away]
- name: noise
  definition: How loud or quiet it is, including music.
  examples: [too loud to talk, a quiet terrace, blaring music, we could hear each other]
- name: atmosphere
  definition: The look, light, comfort and mood of the place.
  examples: [a beautiful dining room, drab decor, cosy and warm, cramped seats, a lovely view]
- name: cleanliness
  definition: Whether the tables, cutlery, floor and toilets are clean.
  examples: [sticky tables, spotless toilets, a dirty fork, a hair in my salad]
- name: menu
  definition: The choice of dishes, including for special diets.
  examples: [plenty of vegan options, a dated menu, half the dishes were sold out]
- name: overall opinion
  definition: Bare praise or blame, with no particular subject.
  examples: [never again, highly recommend, a perfect evening, very disappointing, we will be back]
