"""Problems: a model on data or a plain function, its optimum if it has one, and the referee."""
