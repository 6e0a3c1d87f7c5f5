"""The `canbridge` backend: an adapter behind a program of your own."""
