"""The CPU rules, as pure functions: what a pod pins, what a node has, and the formula between them."""
