"""Who is calling: tokens, and the browser sessions that use them."""
