"""The addon, with a bug on cue."""

from mitm_stable_tools.core import chat
from mitm_stable_tools.core.reply.stream import StreamedReply
from mitm_stable_tools.core.reply.whole import WholeReply
from mitm_stable_tools.proxy import create_addons, rewriter


def failing(function):
    def fail_on_cue(*args):
        if "BUG" in repr(args):
            raise KeyError("private words")
        return function(*args)

    return fail_on_cue


StreamedReply.feed, WholeReply.feed, chat.rewrite = map(failing, (StreamedReply.feed, WholeReply.feed, chat.rewrite))
addons = create_addons()


def request(flow):
    if flow.request.path == "/open":
        [addon] = [each for each in addons if isinstance(each, rewriter.Rewriter)]
        flow.request.text = str(len(addon._open))
