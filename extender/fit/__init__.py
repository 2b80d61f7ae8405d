"""Joins the CPU and GPU rules into a pod's verdict, score and victims. No I/O, clock or state."""
