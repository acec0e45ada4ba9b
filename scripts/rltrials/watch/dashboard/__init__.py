"""`rltrials watch`. Only `page`, `widgets` and `server` import Streamlit, and nothing writes."""
