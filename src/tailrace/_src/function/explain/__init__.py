"""`Function.explain`: what the compiler made of a function, and where its time goes."""
