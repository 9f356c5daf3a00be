"""The chance of a row's levels: its categories and atoms."""
