"""`rltrials watch`. Only `page`, `controls` and `server` import Streamlit, and nothing writes."""
