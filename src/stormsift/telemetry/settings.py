from stormsift.settings.pipeline import PipelineSettings


class Settings(PipelineSettings):
    pass
