"""What the bot does about each comment and each event. Every handler is a short function that reads as its rule.

events/      one file for each thing that can happen. A comment comes in at `events/comment.py`
verbs/       one file for each verb of a comment
reconcile/   finishes what lost runs have left undone
request      the checks that the verbs share
response     what every handler returns
"""
