from hypothesis import given
from hypothesis import strategies as st

from mewcode_steps.agent.conversation import Conversation
from mewcode_steps.features.compaction.tail import Tail
from mewcode_steps.models.messages import Text, ToolCall, ToolResult, store_block
from mewcode_steps.models.protocol import Prefix
from mewcode_steps.models.tokens import cut_middle, estimate_tokens, tokens_of

TEXT = st.builds(str.__mul__, st.sampled_from(["a", "汉字", "🐈 x\n", '"\\']), st.integers(1, 3000))


@given(TEXT, st.integers(10, 2000))
def test_a_cut_is_within_its_limit(text, tokens):
    cut = cut_middle(text, tokens)
    assert estimate_tokens(cut) <= tokens
    assert (cut == text) == (estimate_tokens(text) <= tokens)


@given(
    st.lists(st.lists(TEXT, max_size=3), min_size=3, max_size=8), st.integers(2000, 20_000), st.integers(0, 5)
)
def test_the_tail_fits_and_keeps_calls_with_their_results(turns, budget, least):
    conversation = Conversation(Prefix("", "", ()))
    conversation.add_input({"blocks": [store_block(Text("task"))]})
    for results in turns:
        calls = [ToolCall(str(n), "A", "{}") for n in range(len(results))]
        conversation.add({"model": "m", "blocks": list(map(store_block, [Text("so"), *calls]))})
        conversation.add(
            {"blocks": [store_block(ToolResult(str(n), text)) for n, text in enumerate(results)]}
        )
    history, tail = conversation.messages[1:], Tail(conversation, budget, least)
    assert len(tail.dropped) + len(tail.kept) == len(history)
    conversation.add({"blocks": [], "restart": tail.entries()})
    assert conversation.messages == tail.kept
    assert len(tail.kept) >= min(least, len(history))
    assert sum(tokens_of(each.blocks) for each in tail.kept) <= budget * 2 // 3
