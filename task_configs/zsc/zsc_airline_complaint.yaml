# The reason for a negative tweet to an airline. The size gives damaged luggage its ten positives.
include: _base.yaml
task: zsc_airline_complaint
version: 1
zsc:
  size: &size 2000
data_set:
  extends: zsc/_airline.yaml
  tags: [social media, topic]
  reserved: *size
  label_column: negativereason
  dropped: ["", Can't Tell]  # a tweet that is not negative has no reason
  renamed:
    Customer Service Issue: customer service
    Late Flight: late flight
    Cancelled Flight: cancelled flight
    Lost Luggage: lost luggage
    Bad Flight: bad flight
    Flight Booking Problems: booking
    Flight Attendant Complaints: staff
    longlines: long lines
    Damaged Luggage: damaged luggage
  labels:
    customer service:
      questions:
        - Is the complaint about customer service?
        - Is the writer struggling to get help or a reply from the airline?
      statements: The passenger complains about the airline's customer service.
    late flight:
      questions:
        - Is the passenger complaining of a delay?
        - Was the flight late?
      statements: The passenger's flight is delayed.
    cancelled flight:
      questions:
        - Was this customer's flight cancelled?
        - Is the complaint about a flight that was called off?
      statements: The passenger's flight was cancelled.
    lost luggage:
      questions:
        - Did the airline lose this passenger's luggage?
        - Is the writer waiting for a missing bag?
      statements: The airline lost the passenger's luggage.
    bad flight:
      questions:
        - Was the flight itself unpleasant?
        - Is the complaint about conditions on board, such as the seats or the wifi?
      statements: The passenger complains about the conditions on board the plane.
    booking:
      questions:
        - Is the customer having trouble with a booking?
        - Does the complaint concern buying or changing a ticket?
      statements: The passenger has a problem with booking a flight.
    staff:
      questions:
        - Is the passenger complaining about the crew or the gate staff?
        - Was a flight attendant rude or unhelpful?
      statements: The passenger complains about a flight attendant or a gate agent.
    long lines:
      questions:
        - Is the complaint about long lines?
        - Did the traveler have to queue at the airport?
      statements: The passenger complains about waiting in a long line.
    damaged luggage:
      questions:
        - Was the passenger's luggage damaged?
        - Did a bag or its contents arrive broken or spoiled?
      statements: The passenger's luggage was damaged.
