"""The models behind the perception tools. Each loads on first use."""
