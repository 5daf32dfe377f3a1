"""What surrounds Streamlit: access control, routes, start-up and background work."""
