# The intent of an in-scope query to a virtual assistant. The size gives every label ten positives.
include: _base.yaml
task: zsc_clinc150
version: 1
zsc:
  size: 3000
data_set:
  citation: Larson et al. 2019, An Evaluation Dataset for Intent Classification and Out-of-Scope Prediction
  licence: CC BY 3.0
  tags: [query, intent]
  group: query_intents
  source:
    format: json_splits
    columns: [text, label]
    splits:
      train: &file
        path: files/clinc150/data_full.json
        url: https://raw.githubusercontent.com/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data/data_full.json
        sha256: 36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0
      val: *file
      test: *file
  evaluation: [test]
  training: [train]
  labels:
    freeze_account:
      questions: Does the user want to freeze a bank account?
      statements: The user wants to freeze a bank account.
    routing:
      name: routing number
      questions: Is the user asking for a bank's routing number?
      statements: The user asks for a bank's routing number.
    pin_change:
      name: PIN change
      questions: Does the user want to change or recover a PIN?
      statements: The user wants to change or recover a PIN.
    bill_due:
      name: bill due date
      questions: Is the user asking when a bill is due?
      statements: The user asks when a bill is due.
    pay_bill:
      questions: Does the user want to pay a bill?
      statements: The user wants to pay a bill.
    account_blocked:
      questions: Is the user asking why a bank account is blocked?
      statements: The user asks why a bank account is blocked.
    interest_rate:
      questions: Is the user asking for the interest rate of a bank account?
      statements: The user asks for the interest rate of a bank account.
    min_payment:
      name: minimum payment
      questions: Is the user asking for the minimum payment on a bill?
      statements: The user asks for the minimum payment on a bill.
    bill_balance:
      questions: Is the user asking how much is owed on a bill?
      statements: The user asks how much is owed on a bill.
    transfer:
      name: money transfer
      questions: Does the user want to transfer money?
      statements: The user wants to transfer money.
    order_checks:
      questions: Does the user want to order more checks?
      statements: The user wants to order more checks.
    balance:
      name: account balance
      questions: Is the user asking how much money is in a bank account?
      statements: The user asks how much money is in a bank account.
    spending_history:
      questions: Is the user asking how much they have spent?
      statements: The user asks how much they have spent.
    transactions:
      questions: Does the user want to see recent transactions?
      statements: The user wants to see recent transactions.
    report_fraud:
      questions: Does the user want to report a fraudulent transaction?
      statements: The user wants to report a fraudulent transaction.
    replacement_card_duration:
      questions: Is the user asking how long a replacement card takes to arrive?
      statements: The user asks how long a replacement card takes to arrive.
    expiration_date:
      name: card expiration date
      questions: Is the user asking when a credit card expires?
      statements: The user asks when a credit card expires.
    damaged_card:
      questions: Does the user have a damaged card?
      statements: The user has a damaged card.
    improve_credit_score:
      questions: Is the user asking how to improve or protect a credit score?
      statements: The user asks how to improve or protect a credit score.
    report_lost_card:
      questions: Does the user want to report a lost or stolen card?
      statements: The user wants to report a lost or stolen card.
    card_declined:
      questions: Did the user have a card declined?
      statements: The user had a card declined.
    credit_limit_change:
      questions: Does the user want to change a credit limit?
      statements: The user wants to change a credit limit.
    apr:
      name: APR
      questions: Is the user asking for the APR of a credit card?
      statements: The user asks for the APR of a credit card.
    redeem_rewards:
      questions: Does the user want to redeem reward points?
      statements: The user wants to redeem reward points.
    credit_limit:
      questions: Is the user asking what their credit limit is?
      statements: The user asks what their credit limit is.
    rewards_balance:
      questions: Is the user asking how many reward points they have?
      statements: The user asks how many reward points they have.
    application_status:
      questions: Is the user asking about the status of a credit card application?
      statements: The user asks about the status of a credit card application.
    credit_score:
      questions: Is the user asking what their credit score is?
      statements: The user asks what their credit score is.
    new_card:
      questions: Does the user want to apply for a new credit card?
      statements: The user wants to apply for a new credit card.
    international_fees:
      questions: Is the user asking about the fees for using a card abroad?
      statements: The user asks about the fees for using a card abroad.
    food_last:
      name: food shelf life
      questions: Is the user asking how long food keeps before it spoils?
      statements: The user asks how long food keeps before it spoils.
    confirm_reservation:
      questions: Does the user want to confirm an existing restaurant reservation?
      statements: The user wants to confirm an existing restaurant reservation.
    how_busy:
      name: restaurant wait time
      questions: Is the user asking how busy a restaurant is?
      statements: The user asks how busy a restaurant is.
    ingredients_list:
      questions: Is the user asking which ingredients a dish needs?
      statements: The user asks which ingredients a dish needs.
    calories:
      questions: Is the user asking how many calories a food has?
      statements: The user asks how many calories a food has.
    nutrition_info:
      questions: Is the user asking for the nutrition facts of a food?
      statements: The user asks for the nutrition facts of a food.
    recipe:
      questions: Is the user asking for a recipe?
      statements: The user asks for a recipe.
    restaurant_reviews:
      questions: Is the user asking about the reviews of a restaurant?
      statements: The user asks about the reviews of a restaurant.
    restaurant_reservation:
      questions: Does the user want to reserve a table at a restaurant?
      statements: The user wants to reserve a table at a restaurant.
    meal_suggestion:
      questions: Is the user asking for a suggestion of a dish to eat?
      statements: The user asks for a suggestion of a dish to eat.
    restaurant_suggestion:
      questions: Is the user asking for a restaurant recommendation?
      statements: The user asks for a restaurant recommendation.
    cancel_reservation:
      questions: Does the user want to cancel a restaurant reservation?
      statements: The user wants to cancel a restaurant reservation.
    ingredient_substitution:
      questions: Is the user asking about replacing one ingredient with another?
      statements: The user asks about replacing one ingredient with another.
    cook_time:
      questions: Is the user asking how long a dish takes to cook?
      statements: The user asks how long a dish takes to cook.
    accept_reservations:
      questions: Is the user asking whether a restaurant takes reservations?
      statements: The user asks whether a restaurant takes reservations.
    what_song:
      questions: Is the user asking which song is playing?
      statements: The user asks which song is playing.
    play_music:
      questions: Does the user want to play music?
      statements: The user wants to play music.
    todo_list_update:
      name: to-do list update
      questions: Does the user want to add or remove a task on the to-do list?
      statements: The user wants to add or remove a task on the to-do list.
    reminder:
      name: read reminders
      questions: Is the user asking which reminders have been saved?
      statements: The user asks which reminders have been saved.
    reminder_update:
      name: set reminder
      questions: Does the user want to set a new reminder?
      statements: The user wants to set a new reminder.
    calendar_update:
      questions: Does the user want to add or remove a calendar event?
      statements: The user wants to add or remove a calendar event.
    order_status:
      questions: Is the user asking about the delivery status of an order?
      statements: The user asks about the delivery status of an order.
    update_playlist:
      questions: Does the user want to add a song to a playlist?
      statements: The user wants to add a song to a playlist.
    shopping_list:
      questions: Is the user asking what is on the shopping list?
      statements: The user asks what is on the shopping list.
    calendar:
      questions: Is the user asking what is on the calendar?
      statements: The user asks what is on the calendar.
    next_song:
      questions: Does the user want to skip to the next song?
      statements: The user wants to skip to the next song.
    order:
      name: place order
      questions: Does the user want to order a product?
      statements: The user wants to order a product.
    todo_list:
      name: to-do list
      questions: Is the user asking what is on the to-do list?
      statements: The user asks what is on the to-do list.
    shopping_list_update:
      questions: Does the user want to add or remove an item on the shopping list?
      statements: The user wants to add or remove an item on the shopping list.
    smart_home:
      questions: Does the user want to control or check a device in the home?
      statements: The user wants to control or check a device in the home.
    current_location:
      questions: Is the user asking for their current location?
      statements: The user asks for their current location.
    oil_change_when:
      name: when to change oil
      questions: Is the user asking when the car needs an oil change?
      statements: The user asks when the car needs an oil change.
    oil_change_how:
      name: how to change oil
      questions: Is the user asking how to change the oil of a car?
      statements: The user asks how to change the oil of a car.
    uber:
      name: Uber
      questions: Does the user want to book an Uber?
      statements: The user wants to book an Uber.
    traffic:
      questions: Is the user asking about the traffic on a route?
      statements: The user asks about the traffic on a route.
    tire_pressure:
      questions: Is the user asking about the air pressure of the tires?
      statements: The user asks about the air pressure of the tires.
    schedule_maintenance:
      questions: Does the user want to schedule maintenance for a car?
      statements: The user wants to schedule maintenance for a car.
    gas:
      name: gas level
      questions: Is the user asking how much gas is left in the tank?
      statements: The user asks how much gas is left in the tank.
    mpg:
      name: gas mileage
      questions: Is the user asking about the gas mileage of a car?
      statements: The user asks about the gas mileage of a car.
    distance:
      questions: Is the user asking how far away a place is or how long the trip takes?
      statements: The user asks how far away a place is or how long the trip takes.
    directions:
      questions: Is the user asking for directions to a place?
      statements: The user asks for directions to a place.
    last_maintenance:
      questions: Is the user asking when the car was last serviced?
      statements: The user asks when the car was last serviced.
    gas_type:
      questions: Is the user asking which type of fuel the car needs?
      statements: The user asks which type of fuel the car needs.
    tire_change:
      questions: Is the user asking when the tires need replacing?
      statements: The user asks when the tires need replacing.
    jump_start:
      questions: Is the user asking how to start a car with a dead battery?
      statements: The user asks how to start a car with a dead battery.
    plug_type:
      questions: Is the user asking which electrical plug a country uses?
      statements: The user asks which electrical plug a country uses.
    travel_notification:
      questions: Does the user want to notify the bank of a trip?
      statements: The user wants to notify the bank of a trip.
    translate:
      questions: Is the user asking how to say something in another language?
      statements: The user asks how to say something in another language.
    flight_status:
      questions: Is the user asking about the status of a flight?
      statements: The user asks about the status of a flight.
    international_visa:
      questions: Is the user asking whether a visa is needed to visit a country?
      statements: The user asks whether a visa is needed to visit a country.
    timezone:
      name: time zone
      questions: Is the user asking which time zone a place is in?
      statements: The user asks which time zone a place is in.
    exchange_rate:
      questions: Is the user asking for the exchange rate between two currencies?
      statements: The user asks for the exchange rate between two currencies.
    travel_suggestion:
      questions: Is the user asking what to see or do on a trip?
      statements: The user asks what to see or do on a trip.
    travel_alert:
      questions: Is the user asking whether a country is safe to visit?
      statements: The user asks whether a country is safe to visit.
    vaccines:
      questions: Is the user asking which vaccinations a trip requires?
      statements: The user asks which vaccinations a trip requires.
    lost_luggage:
      questions: Has the user lost their luggage?
      statements: The user has lost their luggage.
    book_flight:
      questions: Does the user want to book a flight?
      statements: The user wants to book a flight.
    book_hotel:
      questions: Does the user want to book a hotel room?
      statements: The user wants to book a hotel room.
    carry_on:
      name: carry-on rules
      questions: Is the user asking about the rules for carry-on baggage?
      statements: The user asks about the rules for carry-on baggage.
    car_rental:
      questions: Does the user want to rent a car?
      statements: The user wants to rent a car.
    weather:
      questions: Is the user asking about the weather?
      statements: The user asks about the weather.
    alarm:
      questions: Does the user want to set an alarm?
      statements: The user wants to set an alarm.
    date:
      questions: Is the user asking what the date is?
      statements: The user asks what the date is.
    find_phone:
      questions: Does the user need help finding their phone?
      statements: The user needs help finding their phone.
    share_location:
      questions: Does the user want to share their location with someone?
      statements: The user wants to share their location with someone.
    timer:
      questions: Does the user want to set a timer?
      statements: The user wants to set a timer.
    make_call:
      questions: Does the user want to make a phone call?
      statements: The user wants to make a phone call.
    calculator:
      questions: Is the user asking for the result of a calculation?
      statements: The user asks for the result of a calculation.
    definition:
      questions: Is the user asking what a word means?
      statements: The user asks what a word means.
    measurement_conversion:
      questions: Does the user want to convert between units of measurement?
      statements: The user wants to convert between units of measurement.
    flip_coin:
      questions: Does the user want to flip a coin?
      statements: The user wants to flip a coin.
    spelling:
      questions: Is the user asking how to spell a word?
      statements: The user asks how to spell a word.
    time:
      questions: Is the user asking what time it is?
      statements: The user asks what time it is.
    roll_dice:
      questions: Does the user want to roll dice?
      statements: The user wants to roll dice.
    text:
      name: text message
      questions: Does the user want to send a text message?
      statements: The user wants to send a text message.
    pto_request_status:
      name: time off request status
      questions: Is the user asking whether a vacation request has been approved?
      statements: The user asks whether a vacation request has been approved.
    next_holiday:
      questions: Is the user asking when the next holiday is?
      statements: The user asks when the next holiday is.
    insurance_change:
      questions: Does the user want to change an insurance plan?
      statements: The user wants to change an insurance plan.
    insurance:
      name: insurance benefits
      questions: Is the user asking about their insurance benefits?
      statements: The user asks about their insurance benefits.
    meeting_schedule:
      questions: Is the user asking which meetings are scheduled and when?
      statements: The user asks which meetings are scheduled and when.
    payday:
      questions: Is the user asking when the next paycheck arrives?
      statements: The user asks when the next paycheck arrives.
    taxes:
      questions: Is the user asking how much tax they pay?
      statements: The user asks how much tax they pay.
    income:
      questions: Is the user asking how much they earn?
      statements: The user asks how much they earn.
    rollover_401k:
      name: 401k rollover
      questions: Does the user want to roll over a 401k?
      statements: The user wants to roll over a 401k.
    pto_balance:
      name: time off balance
      questions: Is the user asking how many vacation days are left?
      statements: The user asks how many vacation days are left.
    pto_request:
      name: time off request
      questions: Does the user want to request time off work?
      statements: The user wants to request time off work.
    w2:
      name: W-2 form
      questions: Is the user asking how to get a W-2 form?
      statements: The user asks how to get a W-2 form.
    schedule_meeting:
      questions: Does the user want to schedule a meeting?
      statements: The user wants to schedule a meeting.
    direct_deposit:
      questions: Does the user want to set up direct deposit?
      statements: The user wants to set up direct deposit.
    pto_used:
      name: time off used
      questions: Is the user asking how many vacation days they have used?
      statements: The user asks how many vacation days they have used.
    who_made_you:
      questions: Is the user asking who created the assistant?
      statements: The user asks who created the assistant.
    meaning_of_life:
      questions: Is the user asking about the meaning of life?
      statements: The user asks about the meaning of life.
    who_do_you_work_for:
      questions: Is the user asking who the assistant works for?
      statements: The user asks who the assistant works for.
    do_you_have_pets:
      questions: Is the user asking whether the assistant has pets?
      statements: The user asks whether the assistant has pets.
    what_are_your_hobbies:
      questions: Is the user asking about the assistant's hobbies?
      statements: The user asks about the assistant's hobbies.
    fun_fact:
      questions: Does the user want to hear a fun fact?
      statements: The user wants to hear a fun fact.
    what_is_your_name:
      questions: Is the user asking for the assistant's name?
      statements: The user asks for the assistant's name.
    where_are_you_from:
      questions: Is the user asking where the assistant is from?
      statements: The user asks where the assistant is from.
    goodbye:
      questions: Does the user say goodbye?
      statements: The user says goodbye.
    thank_you:
      questions: Does the user thank the assistant?
      statements: The user thanks the assistant.
    greeting:
      questions: Does the user say hello or ask how the assistant is doing?
      statements: The user says hello or asks how the assistant is doing.
    tell_joke:
      questions: Does the user want to hear a joke?
      statements: The user wants to hear a joke.
    are_you_a_bot:
      questions: Is the user asking whether the assistant is a human or a bot?
      statements: The user asks whether the assistant is a human or a bot.
    how_old_are_you:
      questions: Is the user asking how old the assistant is?
      statements: The user asks how old the assistant is.
    what_can_i_ask_you:
      name: what can I ask you
      questions: Is the user asking what the assistant can help with?
      statements: The user asks what the assistant can help with.
    change_speed:
      questions: Does the user want the assistant to speak faster or slower?
      statements: The user wants the assistant to speak faster or slower.
    user_name:
      questions: Is the user asking which name the assistant has saved for them?
      statements: The user asks which name the assistant has saved for them.
    whisper_mode:
      questions: Does the user want the assistant to whisper?
      statements: The user wants the assistant to whisper.
    "yes":
      questions: Does the user say yes or confirm something?
      statements: The user says yes or confirms something.
    change_volume:
      questions: Does the user want to change the volume?
      statements: The user wants to change the volume.
    "no":
      questions: Does the user say no or deny something?
      statements: The user says no or denies something.
    change_language:
      questions: Does the user want the assistant to speak another language?
      statements: The user wants the assistant to speak another language.
    repeat:
      questions: Does the user want the assistant to repeat what it said?
      statements: The user wants the assistant to repeat what it said.
    change_accent:
      questions: Does the user want the assistant to use another voice or accent?
      statements: The user wants the assistant to use another voice or accent.
    cancel:
      questions: Does the user want the assistant to stop or cancel the current action?
      statements: The user wants the assistant to stop or cancel the current action.
    sync_device:
      questions: Does the user want to connect or disconnect a phone?
      statements: The user wants to connect or disconnect a phone.
    change_user_name:
      questions: Does the user want to be called by a different name?
      statements: The user wants to be called by a different name.
    change_ai_name:
      name: change assistant name
      questions: Does the user want to give the assistant a new name?
      statements: The user wants to give the assistant a new name.
    reset_settings:
      questions: Does the user want to restore the factory settings?
      statements: The user wants to restore the factory settings.
    maybe:
      questions: Does the user say that they are unsure or undecided?
      statements: The user says that they are unsure or undecided.
