"""What a customer's own browser may do: one conversation, and only the customer's side of it."""
