"""From nothing to a working bench: writing, changing and checking the project's config."""

from hilgate_onboarding import doctor, permissions, settings, setup

OPERATIONS = [
    setup.init,
    setup.project_config_create,
    setup.adopt_hardware,
    setup.project_config_adopt_hardware,
    setup.import_config,
    settings.project_config_describe,
    settings.project_config_set,
    settings.project_config_reload_description,
    settings.schema,
    permissions.grant,
    permissions.revoke,
    doctor.doctor,
]
