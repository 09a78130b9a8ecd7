"""Following a log as its agent writes it."""

from functools import partial

import streamlit as st

from ctxviz.model import CtxvizError, Session
from ctxviz.ui import catalog
from ctxviz.ui.elements import bind
from ctxviz.ui.state import State

_FOLLOW_SECONDS = 0.5


def show_follow_switch(state: State) -> None:
    if catalog.can_follow(state.session):
        following = bind("follow", state.is_following, partial(setattr, state, "is_following"))
        st.toggle("Follow", help="Extend the charts as the agent writes to this log.", **following)


@st.fragment(run_every=_FOLLOW_SECONDS)
def follow(state: State, shown: Session) -> None:
    if not catalog.can_follow(state.session):
        return
    try:
        follower = catalog.follower(state.session)
        follower.poll()
    except CtxvizError as error:
        state.is_following, state.notices = False, [(True, str(error))]
        st.rerun()
    if follower.session is not shown:
        st.rerun()
