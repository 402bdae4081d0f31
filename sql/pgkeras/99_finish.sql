CALL keras_private.finish_extension('pgkeras');
