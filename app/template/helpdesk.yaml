# turnstep test helpdesk.yaml
# Actions are simulated: they answer with these stubs, or with sample values. --live runs those that have no stub.
name: Help desk
subjectType: AGENT
subjectName: helpdesk

stubbedOutputs:
  get_ticket: {status: in progress, next_step: A replacement laptop ships tomorrow.}

testCases:
  - utterance: Is email working right now?
    expectedTopic: outages
    expectedActions: [get_service_status]
    expectedParameters:
      get_service_status: {service: email}

  - utterance: What is happening with ticket T-101?
    expectedTopic: tickets
    expectedParameters:
      get_ticket: {ticket_id: T-101}
    expectedVariables: {last_ticket_status: in progress}

  - utterance: Is the VPN down?
    stubbedOutputs:
      get_service_status: {status: down for maintenance until 14:00 UTC}
    expectedTopic: outages
    forbiddenActions: [get_ticket]
    expectedOutcome: The user is told that the VPN is down for maintenance.
