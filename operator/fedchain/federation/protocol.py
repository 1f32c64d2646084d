"""Every call, and who may make it."""

from fedchain.federation import messages as m
from fedchain.federation.transport import Method
from fedchain.identity.credentials import Role
from fedchain_chaincode.records import SignedClosing, SignedHandover

# Served by the coordinator.
DECLARE = Method("Declare", m.Declaration, m.Nothing, (Role.OPERATOR,))
WATCH = Method("Watch", m.Nothing, m.Progress, (Role.OPERATOR, Role.PUBLISHER))
WATCH_HOSPITALS = Method("WatchHospitals", m.Nothing, m.Statements, (Role.OPERATOR,))
PUBLISH = Method("Publish", m.Publication, m.Nothing, (Role.PUBLISHER,))
FOLLOW_ZONE = Method("FollowZone", m.Nothing, m.ZoneView, (Role.EDGE,))
CERTIFY = Method("Certify", m.Petition, m.Certificate, (Role.EDGE,))
RELAY = Method("Relay", m.Heard, m.Nothing, (Role.EDGE,))
LOAD = Method("Load", m.Content, m.Nothing, (Role.EDGE,))
INVOKE = Method("Invoke", m.Invocation, m.Returned, (Role.EDGE,))
SEND_SUM = Method("SendSum", m.AboutRound, m.Nothing, (Role.EDGE,))
ATTEND = Method("Attend", m.Attendance, m.Nothing, (Role.EDGE,))
RELAY_SPENDINGS = Method("RelaySpendings", m.AboutHospital, m.Spendings, (Role.EDGE,))
RELAY_STATEMENT = Method("RelayStatement", m.Statement, m.Nothing, (Role.EDGE,))
RELAY_KEY = Method("RelayKey", SignedHandover, m.Nothing, (Role.EDGE,))
RELAY_CLOSING = Method("RelayClosing", SignedClosing, m.Nothing, (Role.EDGE,))
RELAY_CHECKPOINT = Method("RelayCheckpoint", m.SealedCheckpoint, m.Nothing, (Role.EDGE,))

# Served by an edge.
ENROL = Method("Enrol", m.Application, m.Certificate, (Role.APPLICANT, Role.INVITEE, Role.HOSPITAL))
FOLLOW_SEAT = Method("FollowSeat", m.Nothing, m.Seat, (Role.HOSPITAL,))
FOLLOW_TASK = Method("FollowTask", m.About, m.HospitalView, (Role.HOSPITAL,))
REPORT = Method("Report", m.Report, m.Nothing, (Role.HOSPITAL,))
GET_SPENDINGS = Method("GetSpendings", m.Nothing, m.Spendings, (Role.HOSPITAL,))
SEND_STATEMENT = Method("SendStatement", m.Statement, m.Nothing, (Role.HOSPITAL,))
FETCH = Method("Fetch", m.Content, m.Nothing, (Role.HOSPITAL,))
SEND_UPDATE = Method("SendUpdate", m.AboutRound, m.Nothing, (Role.HOSPITAL,))
SEND_KEY = Method("SendKey", SignedHandover, m.Nothing, (Role.HOSPITAL,))
SEND_CLOSING = Method("SendClosing", SignedClosing, m.Nothing, (Role.HOSPITAL,))
SEND_CHECKPOINT = Method("SendCheckpoint", m.SealedCheckpoint, m.Nothing, (Role.HOSPITAL,))
