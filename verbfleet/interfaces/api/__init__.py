"""The HTTP API. It decides who may ask; the rules of what is asked are the service's."""
