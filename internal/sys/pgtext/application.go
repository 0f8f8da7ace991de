package pgtext

// SurveyApplication is the application_name of the agent's brief looks into each database.
const SurveyApplication = "howdah survey"
