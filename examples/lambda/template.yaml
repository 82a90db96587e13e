AWSTemplateFormatVersion: '2010-09-09'
Transform: AWS::Serverless-2016-10-31
Description: Pawl's refund agent, over AG-UI

Parameters:
  DatabaseUrl: { Type: String, NoEcho: true }
  JwtIssuer: { Type: String }
  JwtAudience: { Type: String }

Resources:
  Api:
    Type: AWS::Serverless::HttpApi
    Properties:
      Auth:
        DefaultAuthorizer: Jwt
        Authorizers:
          Jwt:
            IdentitySource: $request.header.Authorization
            JwtConfiguration:
              issuer: !Ref JwtIssuer
              audience: [!Ref JwtAudience]

  Agent:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: dist
      Handler: handler.handler
      Runtime: nodejs22.x
      MemorySize: 512
      # An HTTP API waits 30 seconds at most, and the turn must pause before it gives up.
      Timeout: 25
      Environment:
        Variables:
          DATABASE_URL: !Ref DatabaseUrl
      Events:
        Agui:
          Type: HttpApi
          Properties: { ApiId: !Ref Api, Path: /agent, Method: ANY }

Outputs:
  Url:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/agent
