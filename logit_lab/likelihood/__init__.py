"""Row losses, and the objectives that JAX differentiates from them."""
