"""Factorisations and inverses of Hessians, dense or with a Schur complement."""
