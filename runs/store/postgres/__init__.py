"""What only PostgreSQL needs: it is on another machine, and either end or the network between can vanish."""
