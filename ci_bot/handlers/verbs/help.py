"""`help` lists the commands. Anyone may give it, and it reads nothing of the pull request."""

from ci_bot.conversation.pull_request import Conversation
from ci_bot.forge import Comment
from ci_bot.handlers.response import Response
from ci_bot.render.replies import render_help


def show_help(conversation: Conversation, comment: Comment) -> Response:
    text = render_help(conversation.bot.policy.prefix)
    conversation.reply(text, comment.id)
    return Response(text)
