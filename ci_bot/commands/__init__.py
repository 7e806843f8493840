"""Turns the text of a comment into a typed command, or into a refusal that says what to type.

lines     finds the lines of the comment that are commands
words     splits one line into words
grammar   the table of verbs and flags
parse     builds the command from the words
types     a type for each verb
"""
