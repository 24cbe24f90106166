"""The AG-UI protocol, as another way into the customer's side of a conversation."""
