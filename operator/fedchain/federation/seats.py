"""Whether a certificate that the authority issued still stands for a hospital."""

from fedchain.federation.messages import Seat
from fedchain.identity.credentials import Identity, Role


def objection(caller: Identity, seat: Seat | None, where: str) -> str | None:
    if not seat:
        return f"{caller.name} is not a hospital of {where}"
    if caller.membership != seat.membership:
        return f"the HospitalClient {caller.name} has been deleted and made anew: ask for a new invitation"
    if caller.role == (Role.APPLICANT if seat.is_remote else Role.INVITEE):
        return f"{caller.name} {'needs an' if seat.is_remote else 'runs in the cluster, and takes no'} invitation"
    if caller.role == Role.HOSPITAL and seat.is_remote and caller.public_key != seat.key:
        return f"this key is not the one with which {caller.name} last joined: ask for a new invitation"
    return None
